//! One mail to all who hold a permission.

use std::collections::BTreeSet;

use ebl_api::authz::ListHolders;
use ebl_api::mail::{MailHolders, SendMail};
use ebl_api::user::{FindAccount, UserStatus};
use ebl_bus::{Context, Handle, Paging, Pattern, Result};

use crate::compose::recipient;
use crate::queue::Queue;

impl Handle<MailHolders> for Queue {
    async fn handle(&mut self, all: MailHolders, cx: &Context) -> Result<()> {
        let mut holders = holders_of(&all.permission, cx).await?;
        holders.retain(|holder| Some(holder) != all.except.as_ref());
        for holder in holders {
            // Groups, apps and the users of other clients have no account here.
            let Some(account) = cx.call(FindAccount::new(&holder)).await? else { continue };
            let user = account.user.fields;
            // One address that mail cannot go to must not keep it from the others.
            let to = user.email.filter(|to| recipient(to).is_ok());
            if let Some(to) = to.filter(|_| user.status == UserStatus::Active) {
                let mut mail = SendMail::new(to, all.template.clone());
                (mail.values, mail.user_id) = (all.values.clone(), Some(holder));
                mail.locale = user.profile.locale.map(|it| it.to_string());
                self.handle(mail, cx).await?;
            }
        }
        Ok(())
    }
}

/// Each once, however many grants give it.
async fn holders_of(permission: &Pattern, cx: &Context) -> Result<BTreeSet<String>> {
    let (mut holders, mut cursor) = (BTreeSet::new(), None);
    loop {
        let mut list = ListHolders::new(permission.clone());
        list.paging = Paging::after(cursor);
        let page = cx.call(list).await?;
        holders.extend(page.items.into_iter().map(|right| right.subject));
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(holders);
        }
    }
}
