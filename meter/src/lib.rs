//! The gateway between pleach's agents and model providers: keys, caps, prices and back-off.
