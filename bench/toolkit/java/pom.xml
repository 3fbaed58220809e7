<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shiftwork</groupId>
  <artifactId>toolkit-peers</artifactId>
  <version>0</version>
  <description>Only fetches Netty. The benchmark compiles the sources itself.</description>
  <dependencies>
    <dependency>
      <groupId>io.netty</groupId>
      <artifactId>netty-common</artifactId>
      <version>4.2.7.Final</version>
    </dependency>
  </dependencies>
</project>
