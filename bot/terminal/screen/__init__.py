"""The chat as a full screen. Foreign text reaches a widget only as `Content`, never as markup."""
