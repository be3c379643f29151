import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.fs.FsPath;
import org.apache.fluss.metadata.TableBucket;
import org.apache.fluss.metadata.TablePath;
import org.apache.fluss.server.zk.ZooKeeperClient;
import org.apache.fluss.server.zk.ZooKeeperUtils;
import org.apache.fluss.server.zk.data.ZkData;
import org.apache.fluss.server.zk.data.lake.LakeTable;
import org.apache.fluss.server.zk.data.lake.LakeTableHelper;
import org.apache.fluss.server.zk.data.lake.LakeTableSnapshot;
import org.apache.fluss.utils.json.TableBucketOffsets;

/**
 * Reads and commits the lake snapshot of table 1 with the classes of Fluss's coordinator.
 *
 * <pre>
 * FlussPeer HOSTS DIRECTORY show [SNAPSHOT]
 * FlussPeer HOSTS DIRECTORY fill
 * FlussPeer HOSTS DIRECTORY commit[-inline|-tiered|-compaction] SNAPSHOT PARTITION BUCKET END
 * </pre>
 */
public final class FlussPeer {
    private static final long TABLE = 1;

    private FlussPeer() {}

    public static void main(String[] args) throws Exception {
        Configuration settings = Configuration.fromMap(Map.of("zookeeper.address", args[0]));
        try (ZooKeeperClient client =
                ZooKeeperUtils.startZookeeperClient(settings, Throwable::printStackTrace)) {
            if (args[2].equals("show")) {
                print("latest", client.getLakeTableSnapshot(TABLE, null));
                print("readable", client.getLatestReadableLakeTableSnapshot(TABLE));
                if (args.length > 3) {
                    print("tiered", client.getLakeTableSnapshot(TABLE, Long.valueOf(args[3])));
                }
                return;
            }
            if (args[2].equals("fill")) {
                fill(client);
                return;
            }
            long snapshot = Long.parseLong(args[3]);
            TableBucket bucket =
                    new TableBucket(TABLE, Long.valueOf(args[4]), Integer.parseInt(args[5]));
            Map<TableBucket, Long> ends = Map.of(bucket, Long.valueOf(args[6]));
            LakeTableHelper helper = new LakeTableHelper(client, args[1]);
            if (args[2].equals("commit-inline")) {
                helper.registerLakeTableSnapshotV1(TABLE, new LakeTableSnapshot(snapshot, ends));
                return;
            }
            TableBucketOffsets offsets = new TableBucketOffsets(TABLE, ends);
            Optional<LakeTable> previous = client.getLakeTable(TABLE);
            if (previous.isPresent()) {
                offsets = helper.mergeTableBucketOffsets(previous.get(), offsets);
            }
            TablePath path = TablePath.of("shop", "orders");
            FsPath tiered = helper.storeLakeTableOffsetsFile(path, offsets);
            FsPath readable =
                    switch (args[2]) {
                        case "commit-tiered" -> null;
                        case "commit-compaction" -> helper.storeLakeTableOffsetsFile(path, offsets);
                        default -> tiered;
                    };
            Long keepAll = args[2].equals("commit") ? null : Long.valueOf(-1);
            helper.registerLakeTableSnapshotV2(
                    TABLE, new LakeTable.LakeSnapshotMetadata(snapshot, tiered, readable), keepAll);
        }
    }

    /** Puts as many old entries before the others as ZooKeeper takes. */
    private static void fill(ZooKeeperClient client) throws Exception {
        List<LakeTable.LakeSnapshotMetadata> entries =
                new ArrayList<>(client.getLakeTable(TABLE).orElseThrow().getLakeSnapshotMetadatas());
        FsPath file = entries.get(0).getTieredOffsetsFilePath();
        LakeTable.LakeSnapshotMetadata old = new LakeTable.LakeSnapshotMetadata(1, file, null);
        int before = ZkData.LakeTableZNode.encode(new LakeTable(entries)).length;
        entries.add(0, old);
        int after = ZkData.LakeTableZNode.encode(new LakeTable(entries)).length;
        for (int size = after; size < 1_048_200; size += after - before) {
            entries.add(0, old);
        }
        client.upsertLakeTable(TABLE, new LakeTable(entries), true);
    }

    private static void print(String label, Optional<LakeTableSnapshot> found) {
        LakeTableSnapshot snapshot = found.orElseThrow();
        Map<String, Long> ends = new TreeMap<>();
        snapshot.getBucketLogEndOffset()
                .forEach((it, end) -> ends.put(it.getPartitionId() + "/" + it.getBucket(), end));
        System.out.println(label + " " + snapshot.getSnapshotId() + " " + ends);
    }
}
