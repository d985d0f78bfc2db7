//! The settings that bound what callers can make the server hold or wait for.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, value_parser};
use ebl_api::Limits;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitSettings {
    /// The largest JSON body
    #[arg(long, env = "EBL_MAX_JSON_SIZE", default_value = "1MiB", value_name = "SIZE", value_parser = size)]
    pub(crate) max_json_size: usize,

    /// How deep the value of a field may nest, up to 100
    // JSON is read to a depth of 128, and a stored value lies some levels down in its record.
    #[arg(long, env = "EBL_MAX_JSON_DEPTH", default_value = "64", value_name = "LEVELS", value_parser = value_parser!(u8).range(4..=100))]
    pub(crate) max_json_depth: u8,

    /// The longest text in any field. Most fields have a lower limit of their own
    #[arg(long, env = "EBL_MAX_FIELD_SIZE", default_value = "1MiB", value_name = "SIZE", value_parser = size)]
    pub(crate) max_field_size: usize,

    /// The largest uploaded file
    #[arg(long, env = "EBL_MAX_IMPORT_SIZE", default_value = "128MiB", value_name = "SIZE", value_parser = size)]
    pub(crate) max_import_size: usize,

    /// The largest card of one contact, up to 64MiB
    #[arg(long, env = "EBL_MAX_CARD_SIZE", default_value = "10MiB", value_name = "SIZE", value_parser = card_size)]
    pub(crate) max_card_size: usize,

    /// The longest regex in a subscription to texts
    #[arg(long, env = "EBL_MAX_REGEX_SIZE", default_value = "4KiB", value_name = "SIZE", value_parser = size)]
    pub(crate) max_regex_size: usize,

    /// Open connections. One source gets half at most, unless it is a trusted proxy
    #[arg(long, env = "EBL_MAX_CONNECTIONS", default_value = "32768", value_name = "COUNT")]
    pub(crate) max_connections: NonZeroU32,

    /// Requests in hand at once. One client gets half at most
    #[arg(long, env = "EBL_MAX_REQUESTS", default_value = "2048", value_name = "COUNT")]
    pub(crate) max_requests: NonZeroU32,

    /// Open live streams and downloads. One client gets half at most
    #[arg(long, env = "EBL_MAX_STREAMS", default_value = "16384", value_name = "COUNT")]
    pub(crate) max_streams: NonZeroU32,

    /// The time to send a request. A body gets a second more for each 16 KiB that arrives
    #[arg(long, env = "EBL_REQUEST_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = time)]
    pub(crate) request_timeout: Duration,

    /// How long a reader may take nothing before its connection is closed
    #[arg(long, env = "EBL_STALL_TIMEOUT", default_value = "60s", value_name = "TIME", value_parser = time)]
    pub(crate) stall_timeout: Duration,

    /// The requests of one signed-in caller, such as 100/s or 1000/min, or `off`
    #[arg(long, env = "EBL_CALLER_RATE", default_value = "off", value_name = "RATE")]
    pub(crate) caller_rate: Rate,

    /// The requests from one source that has not signed in, or `off`
    #[arg(long, env = "EBL_ANONYMOUS_RATE", default_value = "12000/min", value_name = "RATE")]
    pub(crate) anonymous_rate: Rate,
}

impl LimitSettings {
    pub(crate) fn of_services(&self) -> Limits {
        let mut limits = Limits::default();
        limits.import_bytes = self.max_import_size;
        limits.card_bytes = self.max_card_size;
        limits
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rate {
    Off,
    /// All of `count` may come at once; the allowance then grows back evenly over `period`.
    Limited {
        count: NonZeroU32,
        period: Duration,
    },
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ADVICE: &str = "give a rate such as 100/s, 1000/min or 5000/h, or `off`";
        let text = text.trim().to_ascii_lowercase();
        if text == "off" {
            return Ok(Self::Off);
        }
        let (count, unit) = text.split_once('/').ok_or(ADVICE)?;
        let period = time(&format!("1{}", unit.trim())).or(Err(ADVICE))?;
        Ok(Self::Limited { count: count.trim().parse().or(Err(ADVICE))?, period })
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.trim().parse().ok().and_then(|size: ByteSize| size.0.try_into().ok());
    bytes.filter(|bytes| *bytes > 0).ok_or("give a size such as 512KiB or 10MiB")
}

fn card_size(text: &str) -> Result<usize, &'static str> {
    Some(size(text)?)
        .filter(|bytes| *bytes <= Limits::LARGEST_CARD)
        .ok_or("a card can have 64MiB at most")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = text.trim().parse().ok().and_then(|time: jiff::SignedDuration| time.try_into().ok());
    time.filter(|time| (Duration::from_millis(1)..=Duration::from_hours(24)).contains(time))
        .ok_or("give a time of up to 24h, such as 30s or 2min")
}
