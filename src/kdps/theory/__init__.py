"""Numbers in, numbers out: the certificate, the strata and the error bounds."""
