//! tlsload against rustls servers on loopback, and against servers that misbehave.

mod aborts;
mod checks;
mod control;
mod fronts;
mod hostile;
mod input;
mod load;
mod parsing;
mod requests;
mod resumption;
mod support;
