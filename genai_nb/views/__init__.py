"""Everything a person sees. A view is Python state plus a template; `docs/writing-views.md` says how to write one."""
