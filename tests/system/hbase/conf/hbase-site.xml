<?xml version="1.0"?>
<!-- Values in ${...} are Java properties, which ../cluster.rs gives to each process. -->
<configuration>
  <property><name>hbase.cluster.distributed</name><value>true</value></property>

  <!-- A local folder stands in for HDFS. -->
  <property><name>hbase.rootdir</name><value>file://${site.root}/data</value></property>
  <property><name>hbase.tmp.dir</name><value>${site.root}/tmp</value></property>
  <property><name>hadoop.tmp.dir</name><value>${site.root}/tmp</value></property>
  <property><name>hbase.unsafe.stream.capability.enforce</name><value>false</value></property>
  <property><name>hbase.wal.provider</name><value>filesystem</value></property>

  <!-- Every listener is on its host's loopback address. -->
  <property><name>hbase.zookeeper.quorum</name><value>zk1.example.com</value></property>
  <property><name>hbase.zookeeper.property.clientPort</name><value>${site.port.zookeeper}</value></property>
  <property><name>hbase.zookeeper.property.clientPortAddress</name><value>${site.address}</value></property>
  <property><name>hbase.master.port</name><value>${site.port.master}</value></property>
  <property><name>hbase.master.info.port</name><value>${site.port.master.info}</value></property>
  <property><name>hbase.master.info.bindAddress</name><value>${site.address}</value></property>
  <property><name>hbase.regionserver.port</name><value>${site.port.server}</value></property>
  <property><name>hbase.regionserver.info.port</name><value>${site.port.server.info}</value></property>
  <property><name>hbase.regionserver.info.bindAddress</name><value>${site.address}</value></property>
  <property><name>hbase.rest.port</name><value>${site.port.rest}</value></property>
  <property><name>hbase.rest.host</name><value>${site.address}</value></property>
  <property><name>hbase.rest.info.port</name><value>-1</value></property>

  <!-- Sessions outlast a busy machine, and a scenario may shorten one. -->
  <property><name>hbase.zookeeper.property.tickTime</name><value>1000</value></property>
  <property><name>hbase.zookeeper.property.maxSessionTimeout</name><value>90000</value></property>
  <property><name>hbase.zookeeper.property.forceSync</name><value>no</value></property>

  <!-- Regions move only when a scenario moves them. -->
  <property><name>hbase.balancer.period</name><value>3600000</value></property>
  <property><name>hbase.master.wait.on.regionservers.mintostart</name><value>${site.servers}</value></property>

  <!-- Figures and leases are checked every second. -->
  <property><name>hbase.regionserver.msginterval</name><value>1000</value></property>
  <property><name>hbase.regionserver.metrics.period</name><value>1000</value></property>
  <property><name>hbase.server.thread.wakefrequency</name><value>1000</value></property>
</configuration>
