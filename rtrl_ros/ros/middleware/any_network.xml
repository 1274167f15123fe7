<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="rtrl_ros" is_default_profile="true">
    <rtps>
      <!-- Room for a few frames. The kernel grants at most net.core.rmem_max. -->
      <listenSocketBufferSize>8388608</listenSocketBufferSize>
      <builtin><discovery_config>
        <!-- If our first answer to `rtrl stop` is lost, it finds us after this. The default is 3 s. -->
        <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
      </discovery_config></builtin>
    </rtps>
  </participant>
  <data_writer profile_name="rtrl_ros" is_default_profile="true">
    <times>
      <!-- A stop that was lost, with all its repeats, is sent again after this. The default is 3 s. -->
      <heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod>
      <!-- At the default of 0, every publish wakes another thread twice. -->
      <nackSupressionDuration><sec>0</sec><nanosec>50000000</nanosec></nackSupressionDuration>
    </times>
  </data_writer>
</profiles>
