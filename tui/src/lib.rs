//! Draws a report, and turns keys into commands.
