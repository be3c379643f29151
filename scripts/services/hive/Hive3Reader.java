import org.apache.hadoop.hive.ql.io.orc.OrcInputFormat;
import org.apache.hadoop.hive.ql.io.orc.OrcStruct;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RecordReader;
import org.apache.hadoop.mapred.Reporter;

/** Prints the rows of a transactional table's directory, as Hive 3.1's input format gives them. */
public final class Hive3Reader {
  private Hive3Reader() {}

  /** Arguments: the columns' names, their types, and directories. An empty line follows each. */
  public static void main(String[] args) throws Exception {
    JobConf job = new JobConf();
    job.set("transactional", "true");
    job.set("transactional_properties", "default");
    job.set("hive.transactional.table.scan", "true");
    job.set("hive.txn.operational.properties", "1");
    job.set("hive.txn.valid.writeids", "db.t:9999:" + Long.MAX_VALUE + "::");
    job.set("schema.evolution.columns", args[0]);
    job.set("schema.evolution.columns.types", args[1]);
    OrcInputFormat format = new OrcInputFormat();
    for (int directory = 2; directory < args.length; directory++) {
      job.set("mapreduce.input.fileinputformat.inputdir", args[directory]);
      for (InputSplit split : format.getSplits(job, 1)) {
        try (RecordReader<NullWritable, OrcStruct> rows = format.getRecordReader(split, job, Reporter.NULL)) {
          for (OrcStruct row = rows.createValue(); rows.next(NullWritable.get(), row); ) {
            System.out.println(row);
          }
        }
      }
      System.out.println();
    }
    System.exit(0);
  }
}
