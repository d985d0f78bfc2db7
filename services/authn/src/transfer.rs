//! What signing in keeps in the backup of a client. Passwords and second factors go with it, and
//! whatever shows that somebody has signed in here does not.

use ebl_store::Transfer;

use crate::attempts::Tally;
use crate::impersonation::ImpersonationRecord;
use crate::key::Key;
use crate::link::Link;
use crate::passkey::{Passkeys, SpentCeremony};
use crate::password::PasswordRecord;
use crate::session::Session;
use crate::totp::Totp;

pub(crate) fn all() -> [Transfer; 9] {
    [
        Transfer::check(PasswordRecord::arrive),
        Transfer::check(Totp::arrive),
        Transfer::check(Passkeys::arrive),
        Transfer::skip::<SpentCeremony>(),
        Transfer::check(Key::arrive),
        Transfer::plain::<ImpersonationRecord>(),
        Transfer::leave::<Session>("sessions are not carried; their users sign in again"),
        Transfer::leave::<Link>("links in mail are not carried; send invitations again"),
        Transfer::skip::<Tally>(),
    ]
}
