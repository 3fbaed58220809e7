//! Texts, settings, and links to the simulator and to other people's gateways.

mod counterparts;
mod link;
mod notices;
mod settings;
mod simulator;
mod support;
mod text;
mod tls;
mod tshark;
