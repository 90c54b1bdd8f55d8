import sys

import django
from django.conf import settings

from scripts.catalogues import files
from scripts.catalogues.sources import DOMAINS

settings.configure()
django.setup()

faults = []
for domain in DOMAINS:
    catalogue = files.extracted(domain)
    files.save(domain, catalogue)
    faults += files.faults(domain, catalogue)
sys.exit("\n".join(faults) or 0)
