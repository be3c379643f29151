import com.google.api.gax.grpc.InstantiatingGrpcChannelProvider;
import com.google.api.gax.rpc.ResponseObserver;
import com.google.api.gax.rpc.StreamController;
import com.google.cloud.bigtable.data.v2.BigtableDataClient;
import com.google.cloud.bigtable.data.v2.BigtableDataSettings;
import com.google.cloud.bigtable.data.v2.models.ChangeStreamMutation;
import com.google.cloud.bigtable.data.v2.models.ChangeStreamRecord;
import com.google.cloud.bigtable.data.v2.models.ReadChangeStreamQuery;
import com.google.cloud.bigtable.data.v2.stub.EnhancedBigtableStubSettings.DirectPathConfig;
import io.grpc.netty.shaded.io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.io.File;

/** Receives every partition with Google's client, and prints a line for each 100 changes. */
public final class Receive implements ResponseObserver<ChangeStreamRecord> {
  private static final String TICKS = "\n".repeat(10);

  private long changes;

  private Receive() {}

  static BigtableDataClient connect(String port) throws Exception {
    // These settings look for no credentials, and export no metrics.
    var settings =
        BigtableDataSettings.newBuilderForEmulator("127.0.0.1", Integer.parseInt(port))
            .setProjectId("p")
            .setInstanceId("i");
    // Otherwise it asks the machine's metadata server why it has no direct path.
    settings.stubSettings().setDirectPathConfig(DirectPathConfig.FORCED_OFF);
    // TLS instead of the emulator's plain text, through the BoringSSL that the client ships with.
    var tls =
        GrpcSslContexts.forClient().trustManager(new File(System.getenv("SSL_CERT_FILE"))).build();
    var channels =
        (InstantiatingGrpcChannelProvider) settings.stubSettings().getTransportChannelProvider();
    settings
        .stubSettings()
        .setTransportChannelProvider(
            channels.toBuilder()
                .setChannelConfigurator(channel -> ((NettyChannelBuilder) channel).sslContext(tls))
                .build());
    return BigtableDataClient.create(settings.build());
  }

  /** Takes the server's port on 127.0.0.1. */
  public static void main(String[] arguments) throws Exception {
    var client = connect(arguments[0]);
    for (var partition : client.generateInitialChangeStreamPartitions("t")) {
      var query = ReadChangeStreamQuery.create("t").streamPartition(partition);
      client.readChangeStreamAsync(query, new Receive());
    }
    Thread.currentThread().join();
  }

  @Override
  public void onStart(StreamController controller) {}

  @Override
  public void onResponse(ChangeStreamRecord record) {
    if (record instanceof ChangeStreamMutation && ++changes % 1000 == 0) {
      System.out.print(TICKS);
    }
  }

  @Override
  public void onError(Throwable error) {
    error.printStackTrace();
    System.exit(1);
  }

  @Override
  public void onComplete() {
    onError(new IllegalStateException("an endless stream has ended"));
  }
}
