//! The `offload` provider: every layer of the GPU provider, with CPU threads for a device.

static MODULE: offload::Module = offload::Module { name: "offload", backends: &[offload::THREADS] };

offload::provider!(MODULE);
