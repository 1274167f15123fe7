<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="rtrl_ros" is_default_profile="true">
    <!-- Room for a few frames. The kernel grants at most net.core.rmem_max. -->
    <rtps><listenSocketBufferSize>8388608</listenSocketBufferSize></rtps>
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
