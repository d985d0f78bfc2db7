//! A client's logo, colours and links around a mail. A template with its own HTML keeps that.

use ebl_api::PublicUrl;
use ebl_api::brand::{Brand, Color};
use ebl_api::language::Languages;
use ebl_bus::{Context, Result};

use crate::compose::{Words, escape_html};

/// A longer text gets no HTML, as both must fit into one record.
const MAX_TEXT_BYTES: usize = 16 << 10;

pub(crate) async fn apply(words: &mut Words, locale: Option<&str>, cx: &Context) -> Result<()> {
    let brand = Brand::read(cx).await?;
    if brand.is_plain() || words.html.is_some() {
        return Ok(());
    }
    let messages = Languages::read(cx).await?.choose(locale);
    let links = Vec::from_iter(
        brand.links.iter().map(|(key, url)| (messages.get(key).unwrap_or(key), &**url)),
    );
    if words.text.len() <= MAX_TEXT_BYTES {
        words.html =
            Some(html(words, &brand, &links, messages.language(), &PublicUrl::issuer(cx)?));
    }
    if !links.is_empty() {
        words.text += &String::from_iter(
            ["\n-- \n".into()]
                .into_iter()
                .chain(links.iter().map(|(label, url)| format!("{label}: {url}\n"))),
        );
    }
    Ok(())
}

/// Mail programs show no `data:` image, and take styles only on each element.
fn html(
    words: &Words,
    brand: &Brand,
    links: &[(&str, &str)],
    language: &str,
    issuer: &str,
) -> String {
    let ground = brand.background.unwrap_or(Color::WHITE);
    let link = |label: &str, url: &str, color: Color| {
        format!(
            r#"<a href="{}" style="color:{color}">{}</a>"#,
            escape_html(url),
            escape_html(label)
        )
    };
    let accent = brand.color.unwrap_or(Color::WHITE.for_text()).readable_on(Color::WHITE);
    // Only this server's own links become links, as the rest may be a user's text.
    let line = |line: &str| match line.strip_prefix(issuer) {
        Some(rest) if rest.starts_with('/') && !rest.contains(' ') => link(line, line, accent),
        _ => escape_html(line),
    };
    let name = escape_html(&words.sender_name);
    let logo = brand
        .logo
        .as_ref()
        .map(|_| format!(r#"<img src="{}/logo" alt="{name}" height="48">"#, escape_html(issuer)));
    let footer =
        Vec::from_iter(links.iter().map(|(label, url)| link(label, url, ground.for_text())));
    format!(
        r#"<!doctype html>
<html lang="{}">
<body style="margin:0;padding:24px;background:{ground};color:{};font:16px/1.5 sans-serif">
<p style="text-align:center;font-weight:bold">{}</p>
<div style="max-width:560px;margin:auto;padding:24px;border-radius:12px;background:#ffffff;color:#16191f;overflow-wrap:anywhere">
{}
</div>
<p style="text-align:center">{}</p>
</body>
</html>
"#,
        escape_html(language),
        ground.for_text(),
        logo.unwrap_or(name),
        Vec::from_iter(words.text.lines().map(line)).join("<br>\n"),
        footer.join(" &middot;\n"),
    )
}
