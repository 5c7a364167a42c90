import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A NameNode and a DataNode in one process, on free loopback ports. */
public final class Cluster {
  public static void main(String[] args) {
    try {
      run(Path.of(args[0]));
    } catch (Throwable error) {
      // Hadoop's threads would keep a half-started process alive.
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void run(Path home) throws Exception {
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    Path data = home.resolve("data").toAbsolutePath();
    Configuration conf = new Configuration();
    conf.set("hadoop.tmp.dir", data.resolve("tmp").toString());
    // Small, so that a test's files have several blocks and its folders several pages.
    conf.setLong("dfs.blocksize", 1 << 20);
    conf.setInt("dfs.ls.limit", 100);
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(conf, data.toFile()).build();
    cluster.waitActive();

    // This file says that all is ready, so it appears whole.
    String address = "127.0.0.1:" + cluster.getNameNodePort() + "\n";
    Files.move(Files.writeString(data.resolve("address"), address), home.resolve("address"));
    Thread.currentThread().join();
  }
}
