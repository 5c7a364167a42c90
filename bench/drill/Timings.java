import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Runs statements in an embedded Drill, and times them. A request is a line holding a JSON string.
 * The reply is a line holding an object: {@code seconds}, the columns' {@code types} and {@code
 * rows} of text, or else {@code error}.
 */
public final class Timings {
  public static void main(String[] args) {
    // Drill's threads would keep the process alive, and it has nothing to save.
    try {
      serve();
      Runtime.getRuntime().halt(0);
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void serve() throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    // What Drill prints must not pass for a reply.
    System.setOut(System.err);
    var json = new ObjectMapper();
    Connection drill = DriverManager.getConnection("jdbc:drill:zk=local");
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      replies.println(json.writeValueAsString(run(drill, json.readValue(line, String.class))));
    }
  }

  private static Map<String, Object> run(Connection drill, String sql) {
    long start = System.nanoTime();
    try (Statement statement = drill.createStatement();
        ResultSet result = statement.executeQuery(sql)) {
      ResultSetMetaData columns = result.getMetaData();
      List<String> types = new ArrayList<>();
      for (int column = 1; column <= columns.getColumnCount(); column++) {
        types.add(columns.getColumnTypeName(column));
      }
      List<String[]> rows = new ArrayList<>();
      while (result.next()) {
        String[] row = new String[types.size()];
        for (int column = 0; column < row.length; column++) {
          row[column] = result.getString(column + 1);
        }
        rows.add(row);
      }
      return Map.of("seconds", (System.nanoTime() - start) / 1e9, "types", types, "rows", rows);
    } catch (SQLException error) {
      return Map.of("error", String.valueOf(error.getMessage()));
    }
  }
}
