import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.TimeZone;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.ql.txn.compactor.Worker;

/**
 * Hive 4.1's metastore and query engine in one JVM.
 *
 * <p>A connection to the SQL port sends one statement on one line. The answer is the rows and then
 * "OK", or "FAILED" and the reason. Beside SQL, there are these statements:
 *
 * <ul>
 *   <li>{@code in ZONE STATEMENT} runs the statement with that zone as the JVM's and the session's.
 *   <li>{@code file PATH ROW;ROW...} writes a {@link ZonedFile}.
 *   <li>{@code work} runs the compaction that is next in the queue.
 * </ul>
 */
public final class Hive4 {
  private Hive4() {}

  /** On Derby, and only there, concurrent calls deadlock between its locks and the JVM's. */
  public static final class OneCallAtATime extends RetryingHMSHandler {
    public OneCallAtATime(Configuration conf, IHMSHandler handler, boolean local) throws MetaException {
      super(conf, handler, local);
    }

    @Override
    public synchronized Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
      return super.invoke(proxy, method, args);
    }
  }

  /** Arguments: the schema script, a scratch directory, the metastore's port and the SQL port. */
  public static void main(String[] args) throws Exception {
    Schema.load(args[0]);
    configure(args[1]);
    int port = Integer.parseInt(args[2]);
    new Thread(() -> metastore(port)).start();

    // As HiveServer2 does.
    HiveMetaStoreClient.setProcessorIdentifier("test");
    HiveMetaStoreClient.setProcessorCapabilities(
        "CONNECTORREAD CONNECTORWRITE EXTREAD EXTWRITE HIVEBUCKET2 HIVEFULLACIDREAD HIVEFULLACIDWRITE HIVESQL".split(" "));
    HiveConf conf = new HiveConf();
    conf.set("hive.metastore.uris", "thrift://127.0.0.1:" + port);
    SessionState.start(conf);
    try (ServerSocket server = new ServerSocket(Integer.parseInt(args[3]), 50, InetAddress.getLoopbackAddress())) {
      while (true) {
        try (Socket client = server.accept();
            PrintWriter answer = new PrintWriter(client.getOutputStream(), false, UTF_8)) {
          String sql = new BufferedReader(new InputStreamReader(client.getInputStream(), UTF_8)).readLine();
          if (sql != null) {
            run(conf, sql, answer);
          }
        }
      }
    }
  }

  private static void configure(String scratch) {
    String[][] settings = {
      {"javax.jdo.option.ConnectionURL", Schema.URL},
      {"hive.metastore.schema.verification", "false"},
      {"hive.metastore.warehouse.dir", scratch + "/warehouse"},
      {"hive.metastore.warehouse.external.dir", scratch + "/external"},
      {"hive.metastore.disallow.incompatible.col.type.changes", "false"},
      {"hive.metastore.connect.retries", "180"},
      {"hive.exec.scratchdir", scratch + "/hive"},
      {"hive.exec.local.scratchdir", scratch + "/local"},
      {"hive.downloaded.resources.dir", scratch + "/resources"},
      {"hive.support.concurrency", "true"},
      {"hive.txn.manager", "org.apache.hadoop.hive.ql.lockmgr.DbTxnManager"},
      {"hive.execution.engine", "mr"},
      {"hive.exec.submit.local.task.via.child", "false"},
      {"hive.exec.counters.pull.interval", "20"},
      {"hive.compactor.gather.stats", "false"},
      {"hive.auto.convert.join", "false"},
      {"hive.cbo.enable", "false"},
      // The tables of column statistics are all that differs between the schemas of 4.0 and 4.1.
      {"hive.stats.column.autogather", "false"},
      {"hive.stats.fetch.column.stats", "false"},
    };
    for (String[] setting : settings) {
      System.setProperty(setting[0], setting[1]);
    }
  }

  private static void metastore(int port) {
    try {
      var conf = MetastoreConf.newMetastoreConf();
      conf.set("metastore.thrift.bind.host", "127.0.0.1");
      conf.set("metastore.hmshandler.proxy", OneCallAtATime.class.getName());
      conf.set("metastore.housekeeping.threads.on", "false");
      HiveMetaStore.startMetaStore(port, HadoopThriftAuthBridge.getBridge(), conf, false, null);
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void run(HiveConf session, String sql, PrintWriter answer) {
    if (sql.startsWith("set ")) {
      String[] setting = sql.substring(4).split("=", 2);
      session.set(setting[0], setting[1]);
      answer.println("OK");
      return;
    }
    HiveConf conf = new HiveConf(session);
    conf.set("hadoop.tmp.dir", conf.get("hive.exec.local.scratchdir"));
    conf.set("mapreduce.jobtracker.staging.root.dir", conf.get("hive.exec.local.scratchdir"));
    conf.set("mapreduce.task.io.sort.mb", "8");
    conf.set("mapreduce.client.completion.pollinterval", "20");
    TimeZone usual = TimeZone.getDefault();
    try {
      execute(conf, sql, answer);
      answer.println("OK");
    } catch (Exception | LinkageError error) {
      answer.println("FAILED");
      error.printStackTrace(answer);
    } finally {
      TimeZone.setDefault(usual);
    }
  }

  private static void execute(HiveConf conf, String sql, PrintWriter answer) throws Exception {
    String[] words = sql.split(" ", 3);
    switch (words[0]) {
      case "in" -> {
        TimeZone.setDefault(TimeZone.getTimeZone(words[1]));
        conf.set("hive.local.time.zone", words[1]);
        execute(conf, words[2], answer);
      }
      case "file" -> ZonedFile.write(words[1], words[2].split(";"));
      case "work" -> {
        Worker worker = new Worker();
        worker.setConf(conf);
        // With the flag already set, it stops after one round.
        worker.init(new AtomicBoolean(true));
        worker.start();
        worker.join();
      }
      default -> {
        try (IDriver driver = DriverFactory.newDriver(conf)) {
          driver.run(sql);
          List<String> rows = new ArrayList<>();
          while (driver.getResults(rows)) {
            rows.forEach(answer::println);
            rows.clear();
          }
        }
      }
    }
  }
}
