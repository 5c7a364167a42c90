import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Times HBase's Java client on the table that is its argument. Each line of input is {@code scan}
 * or {@code get N}, and is answered with the seconds taken, the rows, and the bytes of their values.
 */
public final class Timings {
  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.zookeeper.quorum", args[0]);
    try (Connection connection = ConnectionFactory.createConnection(conf);
        Table table = connection.getTable(TableName.valueOf(args[1]))) {
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        long start = System.nanoTime();
        long rows = 0;
        long bytes = 0;
        if (line.equals("scan")) {
          try (ResultScanner scanner = table.getScanner(new Scan())) {
            for (Result row : scanner) {
              rows++;
              bytes += valueBytes(row);
            }
          }
        } else {
          rows++;
          bytes += valueBytes(table.get(new Get(Bytes.toBytes(Long.parseLong(line.substring(4))))));
        }
        System.out.println((System.nanoTime() - start) / 1e9 + " " + rows + " " + bytes);
      }
    }
  }

  private static long valueBytes(Result row) {
    long bytes = 0;
    for (Cell cell : row.rawCells()) {
      bytes += CellUtil.cloneValue(cell).length;
    }
    return bytes;
  }
}
