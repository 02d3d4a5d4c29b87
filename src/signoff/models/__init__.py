"""Model calls. `gateway` is the only place that makes one."""
