import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.NullOutputFormat;

/** A job whose only task writes to "orders" for some seconds, and then ends or hangs. */
public class ImportJob {
  public static class ImportMapper extends Mapper<Object, Object, Object, Object> {
    @Override
    protected void map(Object key, Object value, Context context) throws IOException, InterruptedException {
      Configuration conf = context.getConfiguration();
      try (Connection connection = ConnectionFactory.createConnection(HBaseConfiguration.create(conf));
          Table table = connection.getTable(TableName.valueOf("orders"))) {
        for (int i = 0; i < conf.getInt("import.seconds", 0) * 10; i++) {
          byte[] row = String.format("row%d000", i % 10).getBytes();
          table.put(new Put(row).addColumn("d".getBytes(), "imported".getBytes(), row));
          context.progress();
          if (i == 10) System.err.println("Importing");
          Thread.sleep(100);
        }
      }
      if (conf.getBoolean("import.hangs", false)) Thread.sleep(600_000);
    }
  }

  /** The arguments are the seconds, and whether it then hangs. Exits 0 if the job succeeds. */
  public static void main(String[] args) throws Exception {
    Job job = Job.getInstance(new Configuration(), "orders-import");
    job.getConfiguration().set("import.seconds", args[0]);
    job.getConfiguration().set("import.hangs", args[1]);
    job.setMapperClass(ImportMapper.class);
    job.setNumReduceTasks(0);
    job.setOutputFormatClass(NullOutputFormat.class);
    Path input = new Path("/user/etl/input");
    try (FSDataOutputStream out = FileSystem.get(job.getConfiguration()).create(input)) {
      out.writeBytes("one record\n");
    }
    FileInputFormat.addInputPath(job, input);
    job.submit();
    // There is no history server to ask once the job has ended, so YARN is asked instead.
    var yarn = org.apache.hadoop.yarn.client.api.YarnClient.createYarnClient();
    yarn.init(job.getConfiguration());
    yarn.start();
    var id = org.apache.hadoop.yarn.api.records.ApplicationId.fromString(
        job.getJobID().toString().replace("job", "application"));
    while (yarn.getApplicationReport(id).getFinishTime() == 0) Thread.sleep(1000);
    System.exit(yarn.getApplicationReport(id).getFinalApplicationStatus().name().equals("SUCCEEDED") ? 0 : 1);
  }
}
