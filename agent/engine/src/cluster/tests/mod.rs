mod coverage;
pub mod listings;
mod placement;
pub mod story;
