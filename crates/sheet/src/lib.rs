//! Text, CSV files and workbooks as people and spreadsheets save them.
//!
//! Reading takes any line ends, a byte order mark, commas, semicolons or tabs, Excel's `sep=` line,
//! a title above the header and empty rows. It streams, guesses no charset, and a row that cannot be
//! read is an error with its line after which reading goes on. Writing keeps a cell that looks like a
//! formula as text, and reading undoes that.
//!
//! ```
//! use ebl_sheet::{Charset, Mapping, Sheet, column_key};
//!
//! let file = "Our staff\n\nName;E-Mail\nAda;ada@example.org\n";
//! let is_known = |title: &str| matches!(column_key(title).as_str(), "name" | "email");
//! let mut sheet = Sheet::open(file.as_bytes(), Charset::default(), is_known, Mapping::NONE)?;
//! assert_eq!(sheet.header().cells, ["Name", "E-Mail"]);
//!
//! let row = sheet.next().expect("one row")?;
//! assert_eq!((row.line, row.cells[1].as_str()), (4, "ada@example.org"));
//! # Ok::<(), ebl_sheet::Error>(())
//! ```
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod binary;
mod charset;
mod csv;
mod lines;
mod mapping;
mod read;
mod row;
mod titles;
mod upload;
mod workbook;
mod write;

pub use charset::Charset;
pub use lines::{Line, Lines};
pub use mapping::Mapping;
pub use read::Sheet;
pub use row::{MAX_COLUMNS, MAX_ROW, Row};
pub use titles::{Meaning, Titles, column_key};
pub use upload::Upload;
pub use write::{cell, write_row};

/// Why a file, or one row of it, cannot be read. The text is written for whoever sent the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("`charset` names no known encoding; use one such as utf-8, windows-1252 or shift_jis")]
    UnknownCharset,
    #[error(
        "line {line} is not {charset} text; name the file's encoding in the `charset` parameter, such as charset=windows-1252"
    )]
    Undecodable { line: u64, charset: Charset },
    #[error("the file is empty")]
    Empty,
    #[error("this is {0}, which cannot be imported; save the table as CSV or .xlsx")]
    Binary(&'static str),
    #[error(
        "no header row with a known column name was found near the top of the file; say what its columns hold in `column`, as in column=Who=Name"
    )]
    NoHeader,
    #[error("`column` {0}")]
    BadMapping(String),
    #[error(
        "this is a damaged workbook, or an archive of another kind ({0:.200}); save the table as CSV or .xlsx"
    )]
    BrokenWorkbook(String),
    #[error("the workbook {0}; save the table as CSV")]
    WorkbookTooLarge(String),
    #[error(
        "row {0} has a formula that was saved without its result; open the workbook in a spreadsheet program and save it again"
    )]
    Uncalculated(u64),
    #[error(
        "only the workbook's first sheet was read; import `{name:.80}` and any other as files of their own"
    )]
    SecondSheet { line: u64, name: String },
    #[error(
        "the row on line {line} has more cells than the header; put quotes around a cell that holds the separator"
    )]
    TooManyCells { line: u64 },
    #[error("a quote in the row on line {line} is never closed, so nothing from there on was read")]
    UnclosedQuote { line: u64 },
    #[error("a stray quote on line {line} runs on to line {last}, so those lines were left out")]
    StrayQuote { line: u64, last: u64 },
    #[error(
        "line {line} is the header of a table with other columns, so nothing from there on was read; import that as a file of its own"
    )]
    SecondTable { line: u64 },
    #[error(
        "line {line} looks like the heading of the table below it, and was left out; if it is a row, remove the header that follows it"
    )]
    Heading { line: u64 },
    #[error(
        "the rows from line {line} on stand above the header on line {header}, and were left out; move the header to the top"
    )]
    AboveHeader { line: u64, header: u64 },
    #[error("the row on line {line} is larger than {} MiB; look there for a quote that is never closed", MAX_ROW >> 20)]
    RowTooLarge { line: u64 },
    #[error("the file could not be read to its end: {0}")]
    Io(#[from] std::io::Error),
}

impl Error {
    /// The line at fault, when the fault is one row's and not the whole file's.
    pub fn line(&self) -> Option<u64> {
        match self {
            Self::Undecodable { line, .. }
            | Self::TooManyCells { line }
            | Self::UnclosedQuote { line }
            | Self::StrayQuote { line, .. }
            | Self::SecondTable { line }
            | Self::SecondSheet { line, .. }
            | Self::Heading { line }
            | Self::AboveHeader { line, .. }
            | Self::RowTooLarge { line } => Some(*line),
            _ => None,
        }
    }
}
