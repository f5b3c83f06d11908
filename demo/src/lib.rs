//! A scripted model server, and the compiler that pleach's demo builds.
