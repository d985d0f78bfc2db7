//! A client's brand and messages, for pages that the server does not render.

use ebl_api::brand::{Appearance, Brand, Color, GetAppearance};
use ebl_api::client::ListAppSites;
use ebl_api::language::Languages;
use ebl_bus::{Context, Handle, Result};

use crate::{Provider, issuing_client, public_url};

impl Handle<GetAppearance> for Provider {
    async fn handle(&mut self, get: GetAppearance, cx: &Context) -> Result<Appearance> {
        let (name, mut brand) = (issuing_client(cx).await?.name, Brand::read(cx).await?);
        brand.color = get.color.map_or(brand.color, |text| Color::parse(&text));
        brand.background = get.background.map_or(brand.background, |text| Color::parse(&text));
        let languages = Languages::read(cx).await?;
        let messages = languages.choose(get.languages.unwrap_or_default().split(' '));
        let (palette, language) = (brand.palette(), messages.language().to_owned());
        let (links, sites) =
            (brand.links.into_iter().collect(), cx.as_service().call(ListAppSites::new()).await?);
        let mut appearance = Appearance::new(
            name,
            public_url(cx)?,
            palette,
            links,
            sites,
            language,
            messages.into_texts(),
        );
        appearance.logo = brand.logo;
        appearance.languages.extend(languages.tags());
        Ok(appearance)
    }
}
