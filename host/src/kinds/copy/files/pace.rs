//! How much is asked of an SFTP server at once.

use std::time::Duration;

/// Bounds on what has been asked for and not yet answered.
#[derive(Debug, PartialEq)]
pub struct Pace {
    pub files: usize,
    /// How many bytes are on their way.
    pub bytes: usize,
}

impl Pace {
    /// It bounds memory, whatever the size and number of the files.
    pub const MOST: Pace = Pace { files: 1024, bytes: 8 << 20 };
    /// What keeps a server busy that is right beside us.
    const NEAR: Pace = Pace { files: 32, bytes: 512 << 10 };
    /// What a quick server gets through in a millisecond. A file takes three round trips, so it counts three times.
    const PER_MILLISECOND: Pace = Pace { files: 40, bytes: 512 << 10 };

    /// The pace for writing: enough to hide the round trips, and no more. OpenSSH copies its whole backlog each time
    /// that grows, so a long one slows it down.
    pub fn over(round_trip: Duration) -> Pace {
        let scaled = |rate: usize| (rate as f64 * round_trip.as_secs_f64() * 1000.0) as usize;
        Pace {
            files: (Pace::NEAR.files + scaled(Pace::PER_MILLISECOND.files)).min(Pace::MOST.files),
            bytes: (Pace::NEAR.bytes + scaled(Pace::PER_MILLISECOND.bytes)).min(Pace::MOST.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_with_the_round_trip_up_to_its_bound() {
        assert_eq!(Pace::over(Duration::ZERO), Pace::NEAR);
        assert_eq!(Pace::over(Duration::from_millis(1)), Pace { files: 72, bytes: 1 << 20 });
        assert_eq!(Pace::over(Duration::from_secs(600)), Pace::MOST);
    }
}
