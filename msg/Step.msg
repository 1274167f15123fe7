# One reset or one step of an environment.

std_msgs/Header header    # ROS time of the observation
string run                # one id from make() to close(); episodes count within it
uint64 episode            # from 0
uint64 index              # 0 is the reset

float64[] observation     # flattened in the space's order, without images
float64[] action          # as the agent asked, flattened; empty if it sent none
float64[] applied         # what the actuators were last sent, in file order
float64[] applied_action  # the same, as an action of the Task

float64 reward            # of a vector reward, the sum
bool terminated           # of a vector of ends, whether any is set
bool truncated
float64[] rewards         # only for a Task whose reward is a vector
bool[] terminations       # only for a Task whose ends are a vector
string cause              # why the episode ended
bool stalled              # the watchdog stopped the robot during this step
bool takeover             # a person's commands replaced the agent's

float64 duration          # seconds since the previous observation
float64 overrun           # seconds by which the agent was late
float64 reaction          # seconds from the previous observation's sample to the command
float64[] ages            # seconds, of each sensor's latest sample

# What a replay needs beside the sensors' own messages.
uint64 seed               # of the Task's generator in this episode
string options            # of the reset, as JSON
int64[] look_times        # ns on the step clock: each time that the Task saw the sensors
float64[] look_applied    # `applied` at each look, one after another
Samples[] samples         # one for each sensor, in file order
