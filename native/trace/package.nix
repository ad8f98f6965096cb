{ buildPart, openssl }: buildPart ./. { buildInputs = [ openssl ]; }
