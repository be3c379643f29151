// Only a class in the connector's own package can point it at another server than Google's.
package org.apache.beam.sdk.io.gcp.bigtable;

import com.google.api.gax.core.NoCredentialsProvider;
import com.google.api.gax.grpc.InstantiatingGrpcChannelProvider;
import com.google.api.gax.rpc.StubSettings;
import com.google.cloud.bigtable.admin.v2.BigtableInstanceAdminSettings;
import com.google.cloud.bigtable.admin.v2.BigtableTableAdminSettings;
import com.google.cloud.bigtable.data.v2.BigtableDataSettings;
import com.google.cloud.bigtable.data.v2.models.ChangeStreamMutation;
import com.google.cloud.bigtable.data.v2.stub.metrics.NoopMetricsProvider;
import com.google.protobuf.ByteString;
import io.grpc.ManagedChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.io.File;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.concurrent.atomic.AtomicLong;
import javax.net.ssl.SSLException;
import org.apache.beam.runners.direct.DirectOptions;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.extensions.gcp.auth.NoopCredentialFactory;
import org.apache.beam.sdk.extensions.gcp.options.GcpOptions;
import org.apache.beam.sdk.io.gcp.bigtable.changestreams.dao.BigtableClientOverride;
import org.apache.beam.sdk.io.gcp.bigtable.changestreams.dao.DaoFactory;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.ValueProvider.StaticValueProvider;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.values.KV;
import org.joda.time.Duration;
import org.joda.time.Instant;

/** Runs Beam's connector on the direct runner, and prints a line for each 100 changes. */
public final class Count extends DoFn<KV<ByteString, ChangeStreamMutation>, Void> {
  private static final long serialVersionUID = 1;
  private static final AtomicLong CHANGES = new AtomicLong();
  private static final String METADATA = "metadata";

  /** Takes two ports on 127.0.0.1: the stream's, and that of Google's emulator for the metadata. */
  public static void main(String[] arguments) throws Exception {
    var loopback = new Loopback(Integer.parseInt(arguments[0]), Integer.parseInt(arguments[1]));
    var metadata =
        BigtableConfig.builder()
            .setValidate(false)
            .build()
            .withProjectId(StaticValueProvider.of("p"))
            .withInstanceId(StaticValueProvider.of(METADATA))
            .withAppProfileId(StaticValueProvider.of("default"))
            .withBigtableClientOverride(loopback);
    try (var tables = new DaoFactory(null, metadata, null, METADATA, null)) {
      tables.getMetadataTableAdminDao().createMetadataTable();
    }

    // The direct runner would otherwise check every element, which no real runner does.
    var options = PipelineOptionsFactory.as(DirectOptions.class);
    options.setEnforceImmutability(false);
    options.setEnforceEncodability(false);
    options.as(GcpOptions.class).setCredentialFactoryClass(NoopCredentialFactory.class);
    options.as(GcpOptions.class).setProject("p");
    var pipeline = Pipeline.create(options);
    pipeline
        .apply(
            BigtableIO.readChangeStream()
                .withProjectId("p")
                .withInstanceId("i")
                .withTableId("t")
                .withMetadataTableInstanceId(METADATA)
                .withMetadataTableTableId(METADATA)
                .withStartTime(Instant.now().minus(Duration.standardHours(1)))
                .withBigtableClientOverride(loopback)
                .withoutValidation())
        .apply(ParDo.of(new Count()));
    pipeline.run().waitUntilFinish();
  }

  @ProcessElement
  public void count() {
    if (CHANGES.incrementAndGet() % 100 == 0) {
      System.out.println();
    }
  }

  /** Sends every call to 127.0.0.1, without credentials, and exports no metrics. */
  private record Loopback(int streamPort, int metadataPort)
      implements BigtableClientOverride, Serializable {
    @Override
    public void updateInstanceAdminClientSettings(BigtableInstanceAdminSettings.Builder builder) {
      aim(builder.stubSettings(), metadataPort);
    }

    @Override
    public void updateTableAdminClientSettings(BigtableTableAdminSettings.Builder builder) {
      aim(builder.stubSettings(), metadataPort);
    }

    @Override
    @SuppressWarnings("deprecation") // Nothing has replaced setRefreshingChannel.
    public void updateDataClientSettings(BigtableDataSettings.Builder builder) {
      int port = builder.getInstanceId().equals(METADATA) ? metadataPort : streamPort;
      aim(builder.stubSettings(), port);
      builder.stubSettings().setRefreshingChannel(false).disableInternalMetrics();
      builder.setMetricsProvider(NoopMetricsProvider.INSTANCE);
    }

    @SuppressWarnings("rawtypes") // In the signature of setChannelConfigurator.
    private void aim(StubSettings.Builder<?, ?> settings, int port) {
      settings.setCredentialsProvider(NoCredentialsProvider.create());
      settings.setEndpoint("127.0.0.1:" + port);
      settings.setTransportChannelProvider(
          InstantiatingGrpcChannelProvider.newBuilder()
              .setAttemptDirectPath(false)
              .setChannelConfigurator(it -> port == streamPort ? withTls(it) : it.usePlaintext())
              .build());
    }

    private static NettyChannelBuilder withTls(ManagedChannelBuilder<?> channel) {
      var trusted = new File(System.getenv("SSL_CERT_FILE"));
      try {
        return ((NettyChannelBuilder) channel)
            .sslContext(GrpcSslContexts.forClient().trustManager(trusted).build());
      } catch (SSLException error) {
        throw new UncheckedIOException(error);
      }
    }
  }
}
