<!-- What rmw_fastrtps makes of ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST, without shared memory. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <receiveBufferSize>8388608</receiveBufferSize>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="rtrl_ros" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports><transport_id>loopback</transport_id></userTransports>
      <builtin>
        <discovery_config>
          <!-- For its first 3 s, so that a sibling which missed its answer need not wait. -->
          <initialAnnouncements>
            <count>15</count><period><sec>0</sec><nanosec>200000000</nanosec></period>
          </initialAnnouncements>
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
        <metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <!-- As in any_network.xml: Fast DDS takes only one file. -->
  <data_writer profile_name="rtrl_ros" is_default_profile="true">
    <times>
      <heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod>
      <nackSupressionDuration><sec>0</sec><nanosec>50000000</nanosec></nackSupressionDuration>
    </times>
  </data_writer>
</profiles>
