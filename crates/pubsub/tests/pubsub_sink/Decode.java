import com.google.gson.JsonObject;
import com.google.protobuf.ByteString;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import com.google.protobuf.util.JsonFormat;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Reads messages with the libraries that the template writes them with. */
public final class Decode {
  private Decode() {}

  /**
   * Takes an encoding, its schema, and messages in base64. Prints each as a JSON object of strings,
   * with one character for each byte.
   */
  public static void main(String[] arguments) throws Exception {
    boolean isJson = arguments[0].endsWith("json");
    for (String text : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      byte[] data = Base64.getDecoder().decode(text);
      var fields =
          arguments[0].startsWith("avro")
              ? avro(arguments[1], isJson, data)
              : protobuf(arguments[1], isJson, data);
      System.out.write((fields + "\n").getBytes(StandardCharsets.UTF_8));
    }
    System.out.flush();
  }

  private static JsonObject avro(String definition, boolean isJson, byte[] data) throws Exception {
    var schema = new Schema.Parser().parse(definition);
    var decoder =
        isJson
            ? DecoderFactory.get().jsonDecoder(schema, new ByteArrayInputStream(data))
            : DecoderFactory.get().binaryDecoder(data, null);
    var record = new GenericDatumReader<GenericRecord>(schema).read(null, decoder);
    if (!isJson) {
      var written = new ByteArrayOutputStream();
      var encoder = EncoderFactory.get().directBinaryEncoder(written, null);
      new GenericDatumWriter<GenericRecord>(schema).write(record, encoder);
      demandSame(data, written.toByteArray());
    }
    var fields = new JsonObject();
    schema.getFields().forEach(field -> add(fields, field.name(), record.get(field.pos())));
    return fields;
  }

  private static JsonObject protobuf(String file, boolean isJson, byte[] data) throws Exception {
    var parsed = TextFormat.parse(file, FileDescriptorProto.class);
    var type = FileDescriptor.buildFrom(parsed, new FileDescriptor[0]).getMessageTypes().get(0);
    var builder = DynamicMessage.newBuilder(type);
    if (isJson) {
      JsonFormat.parser().merge(new String(data, StandardCharsets.UTF_8), builder);
    } else {
      demandSame(data, builder.mergeFrom(data).build().toByteArray());
    }
    var fields = new JsonObject();
    builder.build().getAllFields().forEach((field, value) -> add(fields, field.getName(), value));
    return fields;
  }

  private static void add(JsonObject fields, String name, Object value) {
    if (value instanceof ByteString bytes) {
      add(fields, name, bytes.asReadOnlyByteBuffer());
    } else if (value instanceof ByteBuffer bytes) {
      add(fields, name, StandardCharsets.ISO_8859_1.decode(bytes));
    } else if (value != null) {
      fields.addProperty(name, value.toString());
    }
  }

  private static void demandSame(byte[] ours, byte[] theirs) {
    if (!Arrays.equals(ours, theirs)) {
      throw new IllegalStateException("the library writes other bytes: " + Arrays.toString(theirs));
    }
  }
}
