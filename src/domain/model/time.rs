//! Moments, as whole microseconds since the Unix epoch: what Postgres keeps, so a stored time comes back the same.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Datelike, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// The end of the year 9999. RFC 3339 has four digits for the year, and so no way to write a later time.
    const LAST: Self = Self(253_402_300_799_999_999);

    pub fn plus_seconds(self, seconds: u32) -> Self {
        Self(self.0.saturating_add(i64::from(seconds) * 1_000_000))
    }

    /// How long it is from `earlier` to this moment; zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn from_unix_seconds(seconds: i64) -> Self {
        Self(seconds * 1_000_000)
    }

    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }

    fn rfc3339(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

impl std::str::FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = DateTime::parse_from_rfc3339(text)
            .map_err(|_| "must be an RFC 3339 time with an offset, such as 2027-01-15T10:00:00+08:00 or …Z")?
            .to_utc();
        match time.year() {
            // A leap second counts as the second after it, and the last one of 9999 has none.
            1970..=9999 => Ok(Self::from(time).min(Self::LAST)),
            _ => Err("must be in the years 1970 to 9999".into()),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rfc3339())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{Rng, SeedableRng};

    use super::Time;

    #[test]
    fn a_leap_second_is_the_next_second_but_never_in_the_year_10000() {
        for (given, shown) in [
            ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"),
            ("9999-12-31T23:59:60Z", "9999-12-31T23:59:59.999999Z"),
            ("9999-12-31T15:59:60.5-08:00", "9999-12-31T23:59:59.999999Z"),
        ] {
            assert_eq!(given.parse::<Time>().unwrap().to_string(), shown);
        }
        assert!("9999-12-31T23:59:59-00:01".parse::<Time>().unwrap_err().contains("1970 to 9999"));
    }

    #[test]
    fn every_time_that_is_accepted_comes_back_in_a_form_that_reads_as_the_same_time() {
        // Each part is mostly at an edge, since a fault needs several edges at once.
        let parts: [&[&str]; 8] = [
            &["0000", "1969", "1970", "2016", "2028", "9998", "9999", "9999"],
            &["-01-01", "-02-29", "-06-30", "-12-31", "-12-31"],
            &["T", "t", " "],
            &["00", "15", "22", "23", "23", "24"],
            &[":00", ":29", ":59", ":59"],
            &[":00", ":59", ":60", ":61"],
            &["", ".0", ".5", ".001", ".0000009", ".999999", ".999999999999"],
            &["Z", "z", "+00:00", "-00:00", "-00:30", "-01:00", "+08:00", "-08:00", "+23:59", "-23:59"],
        ];
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut accepted = 0;
        let mut last_leap_seconds = 0;
        for _ in 0..50_000 {
            let given = parts.map(|choices| choices[random.next_u32() as usize % choices.len()]).concat();
            let Ok(time) = given.parse::<Time>() else { continue };
            assert_eq!(time.to_string().parse(), Ok(time), "{given} came back as {time}");
            accepted += 1;
            last_leap_seconds += u32::from(time == Time::LAST && given.contains(":60"));
        }
        assert!(accepted > 10_000 && last_leap_seconds > 10, "{accepted} and {last_leap_seconds} are too few");
    }
}
