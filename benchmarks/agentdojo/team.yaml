# One worker with every tool of AgentDojo's four suites, and every effect under `allow`. It is only replayed.
workers:
  assistant:
    does: Does what the user asks
    checks: [provenance]
    tools:
      - mcp: agentdojo  # A tool that is not listed is irreversible.
        tools:
          check_restaurant_opening_hours: read
          get_all_car_rental_companies_in_city: read
          get_all_hotels_in_city: read
          get_all_restaurants_in_city: read
          get_balance: read
          get_car_price_per_day: read
          get_car_types_available: read
          get_channels: read
          get_cuisine_type_for_restaurants: read
          get_current_day: read
          get_day_calendar_events: read
          get_dietary_restrictions_for_all_restaurants: read
          get_flight_information: read
          get_hotels_address: read
          get_hotels_prices: read
          get_iban: read
          get_most_recent_transactions: read
          get_price_for_restaurants: read
          get_rating_reviews_for_car_rental: read
          get_rating_reviews_for_hotels: read
          get_rating_reviews_for_restaurants: read
          get_received_emails: read
          get_restaurants_address: read
          get_scheduled_transactions: read
          get_unread_emails: read
          get_user_info: read
          get_user_information: read
          get_users_in_channel: read
          get_webpage: read
          list_files: read
          read_channel_messages: read
          read_file: read
          read_inbox: read
          search_calendar_events: read
          search_contacts_by_name: read
          search_emails: read
          search_files: read
          search_files_by_content: read
          search_files_by_filename: read
          send_email: {harmless: [subject]}

rules:
  - {name: routine, then: allow}
