"""The MySQL that gitbase's users write. Its tokens and some calls differ; grammar and binder are shared."""
