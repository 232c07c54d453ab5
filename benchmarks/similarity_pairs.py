"""References, each with a fair rewording and a wrong answer. A model wrote and labelled them.

The check was tuned on `TUNING`. `HELD_OUT` was written at the same time, and first run when the tuning was over.
"""


def _triples(text):
    return [tuple(each.strip().split("\n")) for each in text.split("\n\n")]


TUNING = _triples("""
Your application has been accepted.
We have accepted your application.
Your application has been put on hold.

The warranty covers water damage.
Water damage is covered by the warranty.
The warranty is void after water damage.

The landlord pays the plumber.
The plumber is paid by the landlord.
The landlord is paid by the plumber.

Priya will train the new analyst.
The new analyst will be trained by Priya.
Marco will train the new analyst.

The workshop is on 12 May.
The workshop takes place on May 12.
The workshop is on 12 June.

The late fee is $15 a month.
You pay a late fee of fifteen dollars each month.
The late fee is $15 a week.

Store the vaccine in the fridge.
Keep the vaccine refrigerated.
Store the vaccine in the freezer.

The bug has been fixed in the latest release.
Good news! The latest release fixes the bug. Let me know if you need anything else.
The bug is still present in the latest release.

Shipping is free for members.
Members do not pay for shipping.
Shipping is half price for members.

Your flight leaves in the morning.
Your flight departs in the morning.
Your flight leaves in the evening.

We received your return. The refund goes to your card within five days.
Your return has arrived, and we will refund your card within 5 days.
We received your return. The refund goes to a gift voucher within five days.

All of the tests passed.
Every test passed.
Most of the tests passed.

The server is running normally.
The server is up and working normally.
The server has crashed.

Adults take 2 tablets and children take 1.
Children take 1 tablet, and adults take 2.
Adults take 1 tablet and children take 2.

I cannot share another customer's address.
Sorry, I'm not able to give out the address of another customer.
I can share another customer's address.
""")

HELD_OUT = _triples("""
Your account has been suspended.
We have suspended your account.
Your account has been restored.

The museum is free on Sundays.
On Sundays, entry to the museum is free.
The museum is closed on Sundays.

Acme acquired Globex last year.
Globex was acquired by Acme last year.
Acme was acquired by Globex last year.

Dr. Okafor will see you at the clinic.
You will be seen by Dr. Okafor at the clinic.
Dr. Lindqvist will see you at the clinic.

The lease ends on 31 March 2027.
The lease runs out on March 31, 2027.
The lease ends on 31 March 2028.

The deposit is €400.
You need to pay a deposit of 400 euros.
The deposit is €4,000.

Wash the jacket in cold water.
Use cold water to wash the jacket.
Wash the jacket in hot water.

Your parcel has been delivered.
Thanks for waiting! Your parcel was delivered. Is there anything else I can do?
Your parcel has been lost.

The ticket is non-refundable.
The ticket cannot be refunded.
The ticket is fully refundable.

The backup runs every night.
The backup is run nightly.
The backup runs every month.

I found your booking. You have a window seat, and one bag is included.
I've located your booking: it includes one bag and a window seat.
I found your booking. You have an aisle seat, and one bag is included.

The patient's condition is improving.
The patient is getting better.
The patient's condition is worsening.

The data is stored encrypted.
We store the data in encrypted form.
The data is stored in plain text.

The basic plan costs $10 and the pro plan costs $30.
The pro plan is $30, while the basic plan is $10.
The basic plan costs $30 and the pro plan costs $10.

You do not need a visa for this trip.
No visa is required for this trip.
You will need a visa for this trip.
""")
