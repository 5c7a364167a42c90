import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.HexFormat;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Order;
import org.apache.hadoop.hbase.util.OrderedBytes;
import org.apache.hadoop.hbase.util.PositionedByteRange;
import org.apache.hadoop.hbase.util.SimplePositionedMutableByteRange;
import org.apache.hadoop.io.WritableUtils;

/**
 * Values, encoded by HBase's and Hadoop's own code. A value is parts joined by {@code +}, each
 * plain text or {@code ENCODING=text}, as in {@code user+INT_BE=7+HEX=00ff}.
 */
final class Values {
  static byte[] parse(String value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (String part : value.split("\\+")) {
      String[] sides = part.split("=", 2);
      bytes.write(sides.length == 1 ? Bytes.toBytes(part) : encode(sides[0], sides[1]));
    }
    return bytes.toByteArray();
  }

  private static byte[] encode(String encoding, String text) throws IOException {
    if (encoding.matches(".*_OBD?")) {
      return ordered(encoding, text);
    }
    return switch (encoding) {
      case "HEX" -> HexFormat.of().parseHex(text);
      case "UTF8" -> Bytes.toBytes(text);
      case "UTF16" -> text.getBytes(StandardCharsets.UTF_16BE);
      case "BOOLEAN_BYTE" -> Bytes.toBytes(Boolean.parseBoolean(text));
      case "TINYINT_BE" -> new byte[] {Byte.parseByte(text)};
      case "SMALLINT_BE" -> Bytes.toBytes(Short.parseShort(text));
      case "INT_BE" -> Bytes.toBytes(Integer.parseInt(text));
      case "BIGINT_BE" -> Bytes.toBytes(Long.parseLong(text));
      case "UINT4_BE" -> Bytes.toBytes(Integer.parseUnsignedInt(text));
      case "UINT8_BE" -> Bytes.toBytes(Long.parseUnsignedLong(text));
      case "FLOAT_BE" -> Bytes.toBytes(Float.parseFloat(text));
      case "DOUBLE_BE" -> Bytes.toBytes(Double.parseDouble(text));
      case "DATE_EPOCH_BE" -> millis(text + "T00:00:00");
      case "TIME_EPOCH_BE" -> millis("1970-01-01T" + text);
      case "TIMESTAMP_EPOCH_BE" -> millis(text);
      case "INT_HADOOPV", "BIGINT_HADOOPV" -> {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        WritableUtils.writeVLong(new DataOutputStream(bytes), Long.parseLong(text));
        yield bytes.toByteArray();
      }
      default -> {
        if (encoding.endsWith("_BE")) {
          throw new IllegalArgumentException("no such encoding");
        }
        byte[] bigEndian = encode(encoding + "_BE", text);
        byte[] reversed = new byte[bigEndian.length];
        for (int i = 0; i < reversed.length; i++) {
          reversed[i] = bigEndian[reversed.length - 1 - i];
        }
        yield reversed;
      }
    };
  }

  private static byte[] millis(String timestamp) {
    return Bytes.toBytes(Instant.parse(timestamp + "Z").toEpochMilli());
  }

  private static byte[] ordered(String encoding, String text) {
    PositionedByteRange bytes = new SimplePositionedMutableByteRange(9);
    Order order = encoding.endsWith("D") ? Order.DESCENDING : Order.ASCENDING;
    int length =
        switch (encoding.split("_")[0]) {
          case "INT" -> OrderedBytes.encodeInt32(bytes, Integer.parseInt(text), order);
          case "BIGINT" -> OrderedBytes.encodeInt64(bytes, Long.parseLong(text), order);
          case "FLOAT" -> OrderedBytes.encodeFloat32(bytes, Float.parseFloat(text), order);
          case "DOUBLE" -> OrderedBytes.encodeFloat64(bytes, Double.parseDouble(text), order);
          default -> throw new IllegalArgumentException("no such encoding");
        };
    return Bytes.head(bytes.getBytes(), length);
  }
}
