<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shiftwork</groupId>
  <artifactId>cmpp-interop</artifactId>
  <version>1</version>

  <dependencies>
    <dependency>
      <groupId>com.chinamobile.cmos</groupId>
      <artifactId>sms-core</artifactId>
      <version>2.1.13.5</version>
    </dependency>
  </dependencies>
</project>
