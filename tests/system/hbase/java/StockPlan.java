package org.apache.hadoop.hbase.master.balancer;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HDFSBlocksDistribution;
import org.apache.hadoop.hbase.RegionMetricsBuilder;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.Size;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.RegionInfoBuilder;
import org.apache.hadoop.hbase.master.RegionPlan;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Plans with HBase 2.6's balancer at its defaults. A cluster is a line: its servers apart by ";", each
 * with its regions as "table,requests,MiB,locality". Prints the CPU in ms, then each move as "region:server".
 */
public class StockPlan {
  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null;) {
      plan(line.split(";", -1));
    }
    System.exit(0);
  }

  private static void plan(String[] cluster) throws Exception {
    StochasticLoadBalancer balancer = WouldBalance.balancer(HBaseConfiguration.create());
    Map<ServerName, List<RegionInfo>> servers = new TreeMap<>();
    Map<String, ServerName> hosts = new HashMap<>();
    Map<RegionInfo, HDFSBlocksDistribution> blocks = new HashMap<>();
    for (String regions : cluster) {
      int number = servers.size();
      ServerName server = ServerName.valueOf("127.1." + number / 250 + "." + number % 250, 16020, number);
      hosts.put(server.getHostname(), server);
      servers.put(server, new ArrayList<>());
      for (String text : regions.isEmpty() ? new String[0] : regions.split(" ")) {
        String[] fields = text.split(",");
        RegionInfo region = RegionInfoBuilder.newBuilder(TableName.valueOf("t" + fields[0]))
            .setStartKey(Bytes.toBytes(blocks.size())).setEndKey(Bytes.toBytes(blocks.size() + 1)).build();
        long size = Long.parseLong(fields[2]);
        long local = (long) (size * Double.parseDouble(fields[3]));
        HDFSBlocksDistribution distribution = new HDFSBlocksDistribution();
        distribution.addHostsAndBlockWeight(new String[] {server.getHostname()}, local);
        distribution.addHostsAndBlockWeight(new String[] {"elsewhere"}, size - local);
        blocks.put(region, distribution);
        servers.get(server).add(region);
        Deque<BalancerRegionLoad> loads = new ArrayDeque<>();
        for (int minute = 0; minute < 15; minute++) {
          long half = 30 * minute * Long.parseLong(fields[1]);
          loads.add(new BalancerRegionLoad(RegionMetricsBuilder.newBuilder(region.getRegionName())
              .setReadRequestCount(half).setWriteRequestCount(half)
              .setStoreFileSize(new Size(size, Size.Unit.MEGABYTE))
              .setRegionSizeMB(new Size(size, Size.Unit.MEGABYTE)).build()));
        }
        balancer.loads.put(region.getRegionNameAsString(), loads);
      }
    }
    balancer.regionFinder = new RegionLocationFinder() {
      @Override
      public HDFSBlocksDistribution getBlockDistribution(RegionInfo region) {
        return blocks.get(region);
      }

      @Override
      protected List<ServerName> getTopBlockLocations(RegionInfo region) {
        return blocks.get(region).getTopHosts().stream().filter(hosts::containsKey).map(hosts::get).toList();
      }
    };
    long began = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    List<RegionPlan> plans = balancer.balanceTable(TableName.valueOf("all"), servers);
    StringBuilder out = new StringBuilder();
    out.append((ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - began) / 1_000_000);
    for (RegionPlan plan : plans == null ? List.<RegionPlan>of() : plans) {
      out.append(" " + Bytes.toInt(plan.getRegionInfo().getStartKey()) + ":" + plan.getDestination().getStartcode());
    }
    System.out.println(out);
  }
}
