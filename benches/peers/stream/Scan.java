import com.google.api.gax.rpc.ResponseObserver;
import com.google.api.gax.rpc.StreamController;
import com.google.cloud.bigtable.data.v2.models.Query;
import com.google.cloud.bigtable.data.v2.models.Row;
import com.google.cloud.bigtable.data.v2.models.TableId;

/** Reads every partition's rows with Google's client, and prints how many each had. */
public final class Scan implements ResponseObserver<Row> {
  private long rows;

  private Scan() {}

  /** Takes the server's port on 127.0.0.1. */
  public static void main(String[] arguments) throws Exception {
    var client = Receive.connect(arguments[0]);
    for (var partition : client.generateInitialChangeStreamPartitions("t")) {
      client.readRowsAsync(Query.create(TableId.of("t")).range(partition), new Scan());
    }
    Thread.currentThread().join();
  }

  @Override
  public void onStart(StreamController controller) {}

  @Override
  public void onResponse(Row row) {
    rows++;
  }

  @Override
  public void onError(Throwable error) {
    error.printStackTrace();
    System.exit(1);
  }

  @Override
  public void onComplete() {
    System.out.println(rows);
  }
}
