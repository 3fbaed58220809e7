package interop;

import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.MonthDay;
import java.time.OffsetDateTime;
import java.time.OffsetTime;
import java.time.Period;
import java.time.Year;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** A service with values of every kind that has a form in Rust. */
public interface Types {
    /** An order that Java has filled in. */
    Order sample();

    /** The fields in which this order differs from the sample. */
    List<String> differences(Order order);

    /** Says what Java made of each argument. */
    String describe(BigDecimal decimal, BigInteger integer, UUID id, LocalDate day, Date date, Long number);

    /** An enum. */
    enum State {
        NEW,
        PAID
    }

    /** A class with a field that its child hides. */
    class Payment implements Serializable {
        private static final long serialVersionUID = 1;

        public String reference;
    }

    /** One kind of payment. */
    final class Card extends Payment {
        private static final long serialVersionUID = 1;

        public String reference = "4242";

        @Override
        public String toString() {
            return "card " + reference;
        }
    }

    /** Its fields are null in a new one, so that a field which does not arrive is noticed. */
    final class Order implements Serializable {
        private static final long serialVersionUID = 1;

        public long id;
        public Short count;
        public Float share;
        public String note;
        public State state;
        public Payment payment;
        public byte[] signature;
        public byte[] nothing;
        public List<Long> items;
        public Map<State, Integer> counts;
        public BigDecimal total;
        public BigInteger huge;
        public BigInteger zero;
        public UUID key;
        public Date created;
        public Timestamp changed;
        public Instant instant;
        public LocalDate day;
        public LocalTime time;
        public LocalDateTime dayAndTime;
        public OffsetDateTime withOffset;
        public OffsetTime timeWithOffset;
        public ZonedDateTime zoned;
        public Duration duration;
        public Period period;
        public Year year;
        public YearMonth month;
        public MonthDay birthday;
        public ZoneId zone;
        public ZoneOffset offset;
    }

    /** Dubbo needs the implementation to be public. */
    final class Service implements Types {
        @Override
        public Order sample() {
            Order order = new Order();
            order.id = 7;
            order.count = 3;
            order.share = 0.25f;
            order.state = State.PAID;
            order.payment = new Card();
            order.signature = new byte[] {1, -1};
            order.nothing = new byte[0];
            order.items = new ArrayList<>(List.of(1L, 1L << 40));
            order.counts = new HashMap<>(Map.of(State.NEW, 2));
            order.total = new BigDecimal("19.90");
            order.huge = new BigInteger("-123456789012345678901234567890123456789012345");
            order.zero = BigInteger.ZERO;
            order.key = UUID.fromString("67e55044-10b1-426f-9247-bb680e5fe0c8");
            order.created = new Date(1_709_201_730_123L);
            order.changed = new Timestamp(1_709_201_730_456L);
            order.instant = Instant.parse("1969-12-31T23:59:58.25Z");
            order.day = LocalDate.parse("2024-02-29");
            order.time = LocalTime.parse("10:15:30.000000001");
            order.dayAndTime = LocalDateTime.parse("9999-12-31T23:59:59");
            order.withOffset = OffsetDateTime.parse("2024-02-29T10:15:30-03:30");
            order.timeWithOffset = OffsetTime.parse("10:15:30+08:00");
            order.zoned = ZonedDateTime.parse("2024-02-29T10:15:30+08:00[Asia/Shanghai]");
            order.duration = Duration.ofMillis(5_400_500);
            order.period = Period.of(1, -2, 3);
            order.year = Year.of(2024);
            order.month = YearMonth.of(2024, 2);
            order.birthday = MonthDay.of(2, 29);
            order.zone = ZoneId.of("Europe/Paris");
            order.offset = ZoneOffset.ofHoursMinutes(5, 45);
            return order;
        }

        @Override
        public List<String> differences(Order order) {
            List<String> differences = new ArrayList<>();
            try {
                for (var field : Order.class.getFields()) {
                    String got = show(field.get(order));
                    if (!got.equals(show(field.get(sample())))) {
                        differences.add(field.getName() + "=" + got);
                    }
                }
            } catch (IllegalAccessException e) {
                throw new IllegalStateException(e);
            }
            return differences;
        }

        @Override
        public String describe(BigDecimal decimal, BigInteger integer, UUID id, LocalDate day, Date date, Long number) {
            return List.of(decimal, integer.add(BigInteger.ONE), id, day, date.getTime(), number).toString();
        }

        private static String show(Object value) {
            return value instanceof Date date ? "at " + date.getTime() : Arrays.deepToString(new Object[] {value});
        }
    }
}
