/* The kernel maps a binary in runs of 64 KiB or more, so code that an agent never runs is resident
   if it lies beside code that it does. This puts it apart. A stale pattern only costs memory. */
SECTIONS {
  /* These would match below, but every agent runs some: the compiler merges like helpers. */
  .text.shared : {
    *(.text.*drop_in_place* .text.*alloc*raw_vec* .text._R*Ms* .text._RNvMN*)
    *(.text.*CryptoProvider* .text.*default_provider*)
  }
  .text.rare : {
    /* A fleet */
    *(.text.*async_nats* .text.*nkeys* .text.*25519*)
    *(.text.*service5fleet* .text.*service..fleet* .text.*engine5fleet* .text.*engine..fleet*)
    /* TLS, mail and HTTP */
    *(.text.*rustls* .text.*webpki* .text._ZN4ring* .text.ring_* .text.*lettre*)
    *(.text.*reqwest* .text.*hyper* .text.*axum* .text.*4http* .text.*prometheus*)
    *(.text.*idna* .text.*icu_* .text.*3url*)
    /* The other commands */
    *(.text.*ratatui* .text.*crossterm* .text.*kasuari* .text.*regionwatch_tui* .text.*logview*)
    *(.text.*indicatif* .text.*clap_mangen* .text.*clap_complete* .text.*regionwatch5print*)
    *(.text.*roxmltree* .text.*5audit* .text.*6doctor* .text.*4demo*)
    *(.text.*zlib_rs* .text.*flate2* .text.*3tar* .text.*ContentDeserializer* .text.*visit_content*)
    /* Backtraces */
    *(.text.*gimli* .text.*addr2line*)
  }
} INSERT AFTER .text;
