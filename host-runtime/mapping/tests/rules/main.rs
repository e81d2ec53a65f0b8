//! The mapping rules on one thread: by example, and against a naive model.

mod examples;
mod machine;
mod model;
