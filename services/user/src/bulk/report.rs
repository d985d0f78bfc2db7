//! What an import tells of each row, in a reply of a size that can be held.

use std::collections::BTreeMap;

use ebl_api::authz::Placement;
use ebl_api::columns::PREVIEW_ROWS;
use ebl_api::user::{ImportedRow, PreviewedUser, RowProblem, User, UserImport};
use ebl_bus::{Error, json};
use ebl_store::QUOTA_EXCEEDED;

const MAX_ROWS: usize = 250_000;
const MAX_PROBLEMS: usize = 100_000;
const MAX_MESSAGE_BYTES: usize = 300;
/// A larger user is passed over in a preview.
const MAX_PREVIEW_WEIGHT: usize = 64 << 10;
/// The same omission in further rows is only counted.
const LISTED_OMISSIONS: usize = 100;

pub(super) enum Outcome {
    Created,
    Updated,
    Unchanged,
}

/// A row that was taken.
pub(super) struct Taken {
    pub(super) outcome: Outcome,
    /// As the row leaves them.
    pub(super) user: User,
    pub(super) placement: Placement,
    /// Whether its user was there before, and not disabled.
    pub(super) was_enabled: bool,
    pub(super) omissions: Vec<Omission>,
}

/// A value that was left out of a row that was taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Omission {
    Id,
    CreatedAt,
    Password,
    PasswordHash,
    TotpSecret,
    SecondFactor,
    ForbiddenCredential,
    Subject,
    State,
    UntitledCell,
}

impl Omission {
    fn message(self) -> &'static str {
        match self {
            Self::Id => {
                "its `id`, which no user of this client has; call that column `external_id` to keep it"
            }
            Self::CreatedAt => "its `created_at`, which only the server sets",
            Self::Password => "its `password`, which counts only for a new user",
            Self::PasswordHash => "its `password_hash`, as the user has a password",
            Self::TotpSecret => "its `totp_secret`, as the user has a second factor",
            Self::SecondFactor => {
                "the second factor that its user had, whose key is not in the file"
            }
            Self::ForbiddenCredential => {
                "its `password_hash` or `totp_secret`, as you may not set this user's password"
            }
            Self::Subject => "its `oidc_subject`, which counts only for a new user",
            Self::State => {
                "its `State`, which is no status; call that column `attributes.state` to keep it"
            }
            Self::UntitledCell => "a value in a column that has no title",
        }
    }
}

pub(super) struct Report {
    reply: UserImport,
    is_dry_run: bool,
    rows: usize,
    /// How many rows have each, and the line of the first that is not listed.
    omissions: BTreeMap<Omission, (usize, Option<u64>)>,
}

impl Report {
    pub(super) fn new(is_dry_run: bool) -> Self {
        Self { reply: UserImport::new(), is_dry_run, rows: 0, omissions: BTreeMap::new() }
    }

    /// The limit that keeps the import from taking more rows, once it has reached one.
    pub(super) fn limit(&self) -> Option<String> {
        if self.rows >= MAX_ROWS {
            return Some(format!(
                "an import takes {MAX_ROWS} rows; send those from here on in another"
            ));
        }
        (self.reply.problems.len() >= MAX_PROBLEMS)
            .then(|| format!("the import stopped here, after {MAX_PROBLEMS} problems"))
    }

    /// Says how far the import had come when it met a quota.
    pub(super) fn stopped(&self, line: u64, refusal: &Error) -> Error {
        let UserImport { created, updated, .. } = &self.reply;
        Error::conflict(format!(
            "the import stopped at line {line}, with {created} users created and {updated} \
             updated, and goes on from there when it is repeated: {refusal}"
        ))
        .with_code(QUOTA_EXCEEDED)
    }

    pub(super) fn refused(&mut self, line: u64, message: &str) {
        self.rows += 1;
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        self.reply.problems.push(RowProblem::new(line, message));
    }

    pub(super) fn taken(
        &mut self,
        line: u64,
        Taken { outcome, user, placement, omissions, .. }: Taken,
    ) {
        self.rows += 1;
        *match outcome {
            Outcome::Created => &mut self.reply.created,
            Outcome::Updated => &mut self.reply.updated,
            Outcome::Unchanged => &mut self.reply.unchanged,
        } += 1;
        let mut row = ImportedRow::new(line);
        row.id = Some(user.id).filter(|_| !self.is_dry_run || !matches!(outcome, Outcome::Created));
        self.reply.rows.push(row);
        if self.is_dry_run && self.reply.preview.len() < PREVIEW_ROWS {
            let previewed = PreviewedUser::new(line, user.fields, user.email_verified, placement);
            let is_small = json::weight_of(&serde_json::json!(previewed)) <= MAX_PREVIEW_WEIGHT;
            self.reply.preview.extend(is_small.then_some(previewed));
        }
        for omission in omissions {
            let (count, first_unlisted) = self.omissions.entry(omission).or_default();
            *count += 1;
            if *count > LISTED_OMISSIONS {
                first_unlisted.get_or_insert(line);
                continue;
            }
            let message = format!("the row was taken without {}", omission.message());
            self.reply.problems.push(RowProblem::new(line, message));
        }
    }

    pub(super) fn finish(mut self) -> UserImport {
        for (omission, (count, first_unlisted)) in self.omissions {
            let Some(line) = first_unlisted else { continue };
            let (count, what) = (count - LISTED_OMISSIONS, omission.message());
            let message =
                format!("of the rows from here on, {count} more were each taken without {what}");
            self.reply.problems.push(RowProblem::new(line, message));
        }
        self.reply.problems.sort_by_key(|problem| problem.line);
        self.reply
    }
}
