"""The work behind the job types that every installation has."""
