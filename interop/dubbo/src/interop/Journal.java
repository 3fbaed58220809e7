package interop;

/** A service that writes each call down, so that a test can tell where and how often it ran. */
public interface Journal {
    /** Writes the id down, works for a while, and returns the provider's port. */
    int record(long id, int millis);
}
