rosbag2_bagfile_information:
  version: 9
  storage_identifier: mcap
  duration:
    nanoseconds: 850000000
  starting_time:
    nanoseconds_since_epoch: 10000000
  message_count: 133
  topics_with_message_count:
  - topic_metadata:
      name: /left/sim/forward_effort_controller/commands
      type: std_msgs/msg/Float64MultiArray
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 100
        reliability: reliable
        durability: volatile
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_1025ddc6b9552d191f89ef1a8d2f60f3d373e28b283d8891ddcc974e8c55397f
    message_count: 24
  - topic_metadata:
      name: /left/sim/joint_states
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 100
        reliability: reliable
        durability: volatile
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 86
  - topic_metadata:
      name: /left/sim/rtrl/step
      type: rtrl_ros/msg/Step
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 100
        reliability: reliable
        durability: volatile
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_fae19d07e272edfc601f224275cf5a2eb896382189acb7887fc3ec8702ed60cb
    message_count: 22
  - topic_metadata:
      name: /left/sim/rtrl/task
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 1
        reliability: reliable
        durability: transient_local
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - 20270104T134703_048920_0.mcap
  files:
  - path: 20270104T134703_048920_0.mcap
    duration:
      nanoseconds: 850000000
    starting_time:
      nanoseconds_since_epoch: 10000000
    message_count: 133
  custom_data:
    rtrl_dropped_messages: '0'
  ros_distro: jazzy
