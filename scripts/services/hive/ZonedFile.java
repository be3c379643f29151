import java.sql.Timestamp;
import java.text.SimpleDateFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.exec.vector.LongColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.TimestampColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.orc.OrcFile;
import org.apache.orc.TypeDescription;
import org.apache.orc.Writer;

/** An ORC file with times in the JVM's zone, as Hive 2 and Spark write them. Hive 4 writes in UTC. */
final class ZonedFile {
  private ZonedFile() {}

  /** Each row is {@code ID,TIMESTAMP}, and also gets that day as a date. */
  static void write(String path, String[] rows) throws Exception {
    TypeDescription schema = TypeDescription.fromString("struct<id:bigint,t:timestamp,d:date>");
    try (Writer writer = OrcFile.createWriter(new Path(path), OrcFile.writerOptions(new Configuration()).setSchema(schema))) {
      VectorizedRowBatch batch = schema.createRowBatch(rows.length);
      for (String row : rows) {
        String[] cells = row.split(",");
        ((LongColumnVector) batch.cols[0]).vector[batch.size] = Long.parseLong(cells[0]);
        ((TimestampColumnVector) batch.cols[1]).set(batch.size, Timestamp.valueOf(cells[1]));
        ((LongColumnVector) batch.cols[2]).vector[batch.size++] =
            new SimpleDateFormat("yyyy-MM-ddX").parse(cells[1].substring(0, 10) + "Z").getTime() / 86_400_000;
      }
      writer.addRowBatch(batch);
    }
  }
}
