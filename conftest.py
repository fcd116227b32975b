"""Before any test's imports: importing our package switches the libraries' telemetry off."""

import spanscore  # noqa: F401
