import java.io.File;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.NullOutputFormat;
import org.apache.hadoop.mapreduce.v2.MiniMRYarnCluster;

/** Starts a mini YARN cluster, and runs a job whose only task never reports. Exits 0 if it failed. */
public class SilentJob {
  public static class SilentMapper extends Mapper<Object, Object, Object, Object> {
    @Override
    protected void map(Object key, Object value, Context context) throws InterruptedException {
      Thread.sleep(600_000);
    }
  }

  /** The argument is the JVM options of the containers. */
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    String work = new File("").getAbsolutePath();
    conf.set("hadoop.tmp.dir", work + "/tmp");
    conf.set("yarn.app.mapreduce.am.staging-dir", work + "/staging");
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    conf.set("yarn.nodemanager.delete.debug-delay-sec", "3600");
    MiniMRYarnCluster cluster = new MiniMRYarnCluster("yarn", 1);
    // The mini cluster spreads container logs over four folders of its own choosing.
    Files.createDirectories(cluster.getTestWorkDir().toPath());
    for (int i = 0; i < 4; i++) {
      Files.createSymbolicLink(
          new File(cluster.getTestWorkDir(), "yarn-logDir-nm-0_" + i).toPath(),
          Files.createDirectories(new File(work, "logs/userlogs").toPath()));
    }
    cluster.init(conf);
    cluster.start();

    Configuration settings = new Configuration(cluster.getConfig());
    settings.set("mapreduce.task.timeout", "10000");
    settings.set("mapreduce.task.timeout.check-interval-ms", "1000");
    settings.set("mapreduce.map.maxattempts", "3");
    settings.set("mapreduce.map.speculative", "false");
    settings.set("mapreduce.jvm.system-properties-to-log", "");
    settings.set("mapreduce.map.java.opts", args[0]);
    settings.set("yarn.app.mapreduce.am.command-opts", args[0]);
    Job job = Job.getInstance(settings, "nightly-export");
    job.setMapperClass(SilentMapper.class);
    job.setNumReduceTasks(0);
    job.setOutputFormatClass(NullOutputFormat.class);
    Files.writeString(new File(work, "input").toPath(), "one record\n");
    FileInputFormat.addInputPath(job, new Path(work, "input"));
    System.exit(job.waitForCompletion(true) ? 1 : 0);
  }
}
