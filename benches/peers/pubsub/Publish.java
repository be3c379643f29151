import com.google.api.gax.batching.BatchingSettings;
import com.google.api.gax.batching.FlowControlSettings;
import com.google.api.gax.batching.FlowController.LimitExceededBehavior;
import com.google.api.gax.core.NoCredentialsProvider;
import com.google.api.gax.grpc.GrpcTransportChannel;
import com.google.api.gax.rpc.FixedTransportChannelProvider;
import com.google.cloud.pubsub.v1.Publisher;
import com.google.pubsub.v1.PublishRequest;
import com.google.pubsub.v1.PubsubMessage;
import io.grpc.ManagedChannelBuilder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Random;

/** Publishes the same messages again and again with Google's client, in order for each key. */
public final class Publish {
  private Publish() {}

  /** Takes the server's port on 127.0.0.1, and a file that holds a PublishRequest. */
  public static void main(String[] arguments) throws Exception {
    var sample = PublishRequest.parseFrom(Files.readAllBytes(Path.of(arguments[1])));
    // Requests have sorted them by ordering key, which a stream does not.
    var messages = new ArrayList<>(sample.getMessagesList());
    Collections.shuffle(messages, new Random(1));
    var publisher = connect("127.0.0.1:" + arguments[0], sample.getTopic());
    while (true) {
      for (var message : messages) {
        publisher.publish(
            PubsubMessage.newBuilder()
                .setData(message.getData())
                .putAllAttributes(message.getAttributesMap())
                .setOrderingKey(message.getOrderingKey())
                .build());
      }
    }
  }

  /** Its own thresholds of 100 messages, 1 kB and 1 ms would cost it far more requests. */
  private static Publisher connect(String address, String topic) throws Exception {
    var flow =
        FlowControlSettings.newBuilder()
            .setMaxOutstandingElementCount(100_000L)
            .setMaxOutstandingRequestBytes(64L << 20)
            .setLimitExceededBehavior(LimitExceededBehavior.Block);
    var batching =
        BatchingSettings.newBuilder()
            .setElementCountThreshold(1_000L)
            .setRequestByteThreshold(1_000_000L)
            .setDelayThresholdDuration(Duration.ofMillis(50))
            .setFlowControlSettings(flow.build());
    var channel = ManagedChannelBuilder.forTarget(address).usePlaintext().build();
    return Publisher.newBuilder(topic)
        .setEndpoint(address)
        .setChannelProvider(FixedTransportChannelProvider.create(GrpcTransportChannel.create(channel)))
        .setCredentialsProvider(NoCredentialsProvider.create())
        .setEnableMessageOrdering(true)
        .setBatchingSettings(batching.build())
        .build();
  }
}
