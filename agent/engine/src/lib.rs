//! Turns events and time into a report and notifications.
