import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Adds ACLs, which librdkafka's Rust wrapper cannot: BROKER USER TYPE PATTERN NAME OPERATION... */
public final class Grant {
    private Grant() {}

    public static void main(String[] arguments) throws Exception {
        var resource = new ResourcePattern(
                ResourceType.valueOf(arguments[2]), arguments[4], PatternType.valueOf(arguments[3]));
        var bindings = List.of(arguments).subList(5, arguments.length).stream()
                .map(operation -> new AccessControlEntry(
                        "User:" + arguments[1], "*", AclOperation.valueOf(operation), AclPermissionType.ALLOW))
                .map(entry -> new AclBinding(resource, entry));
        try (var admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.createAcls(bindings.toList()).all().get();
        }
    }
}
